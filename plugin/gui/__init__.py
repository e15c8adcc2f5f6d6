"""The dock and dialogs. Widgets show state and pass on intent."""
