"""The classic `paddle.utils`: tools around configs, logs and folders of images."""
