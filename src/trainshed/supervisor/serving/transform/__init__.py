"""Runs a transform job: cuts files into requests, and joins the replies in order."""
