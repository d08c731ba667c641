"""The state, the one coordinate loop, the certificate and the result."""
