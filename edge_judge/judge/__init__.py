"""Deciding: stages propose, and one gate turns a proposal into a verdict."""
