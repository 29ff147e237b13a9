"""The torch modules that both built-in backends use. Only a backend imports them."""
