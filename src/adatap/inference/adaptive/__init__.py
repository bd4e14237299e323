"""The adaptive TAP equations, and the schemes that iterate them."""
