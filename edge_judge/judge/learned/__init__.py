"""What a site's own trained heads add to a judgement."""
