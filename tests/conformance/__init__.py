"""Small networks, and what PaddlePaddle 0.11.0 computed for them."""
