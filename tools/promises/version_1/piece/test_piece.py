"""The piece beside this file must give expected.npz for inputs.npz. piece.json says where it runs."""

from pathlib import Path

import samesight


def test_the_piece_gives_what_the_reference_does():
    samesight.assert_piece(Path(__file__).parent)
