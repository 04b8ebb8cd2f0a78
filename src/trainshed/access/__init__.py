"""What a role may do. It is all pure: documents in, decisions out."""
