import torch

from detectors.operators import memory


def test_a_block_is_lent_again_only_when_its_last_view_is_gone():
    memory.release()
    view = memory.empty((512, 512), torch.float32)[5:]
    address = view.untyped_storage().data_ptr()
    other = memory.empty((512, 512), torch.float32)
    assert other.data_ptr() != address
    del view
    assert memory.empty((500, 1000), torch.bfloat16).data_ptr() == address
    assert address % 64 == 0


def test_ever_larger_images_leave_no_blocks_behind():
    memory.release()
    for side in range(300, 900, 10):
        memory.empty((side, side), torch.float32)
    assert len(memory._idle) + len(memory._returned) == 1
