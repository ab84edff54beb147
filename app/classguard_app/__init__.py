"""The classguard window."""
