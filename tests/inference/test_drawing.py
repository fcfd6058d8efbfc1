import numpy as np
import pytest
from PIL import Image

from detectors.reports.drawing import draw_boxes


def drawn(caption):
    return draw_boxes(Image.new("RGB", (120, 60)), np.array([[5, 30, 50, 55]]), [0], [caption]).tobytes()


@pytest.mark.parametrize(
    "letters", ["猫犬", "ねこ", "개말", "кш", "γλ", "قط", "כל", "कम", "กม", "ድመ", "🐈🐕", "\U00013000\U00013001"]
)
def test_different_letters_are_drawn_differently_in_any_script(letters):
    """A font that lacked them would draw the same empty box for both."""
    first, second = letters
    assert drawn(f"{first} 0.9") != drawn(f"{second} 0.9")
