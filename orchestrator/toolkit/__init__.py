"""What plugins need beyond the roles. docs/api.md describes each name."""
