"""The verdict on an answer, and the estimate of its error."""
