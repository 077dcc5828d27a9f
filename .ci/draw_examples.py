"""Write the images that the README's commands read: ../pictures, ../new and digit.jpg."""

from pathlib import Path

import numpy as np

from helpers.synthetic_images import draw_digit_photo, save_image
from patternbench.datasets import public

digits = public.parse_settings({"source": "digits"}).create_dataset().train
for index in range(200):
    save_image(15 * digits.images[index], Path(f"../pictures/{digits.labels[index]}/{index}.png"))
save_image(15 * digits.images[200], Path("../new/a.png"))
save_image(draw_digit_photo(15 * digits.images[0], np.random.default_rng(0)), Path("digit.jpg"))
