"""Rules for which coordinate to update next."""
