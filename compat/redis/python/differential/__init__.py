"""Sends the same random commands to Redis and to Larder, and compares the replies."""
