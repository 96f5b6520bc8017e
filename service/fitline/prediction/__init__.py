"""A fitted model, and its predictions and scores. Nothing here is compiled or reads storage."""
