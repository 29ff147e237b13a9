"""What a policy is compared with: a fixed design, a lookup, and searches from nothing."""
