"""What programs written for classic PaddlePaddle need beyond the v2 API."""
