"""Discovery, decoding and resizing of image files, shared by training and prediction."""
