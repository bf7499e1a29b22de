"""Reading and writing files. It guesses no types: what a value means is the codebook's business."""
