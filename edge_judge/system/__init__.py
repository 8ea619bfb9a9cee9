"""What the product needs from Linux: processes, files, keys and sensors."""
