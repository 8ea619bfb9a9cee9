"""The offline converter: model weights in, a bundle out."""
