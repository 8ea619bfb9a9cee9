"""Tell a request to use a tool from a mention of one."""
