"""Parameter servers, and the trainers' side of them."""
