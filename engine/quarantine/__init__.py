"""Mail that postsift takes from the MTA, and mail that it hands to the MTA."""
