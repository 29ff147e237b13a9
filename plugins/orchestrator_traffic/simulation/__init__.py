"""What any simulator is given and what it reports, and the tools that ours share."""
