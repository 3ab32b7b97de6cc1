"""What to change in the port, for each cause. A report is read far from the manual, so it says this itself."""

from samesight.core.findings import Cause

# By the causes' ids, or by how those begin. The first that fits is taken.
_REMEDIES = {
    "channel_order": "Give the model its channels in the order that it was trained on.",
    "value_range normalisation": "Scale the pixels as in training: the same range, mean and std, applied once.",
    "input_quantisation": "Quantise the input with the scale and zero point that the model's file states.",
    "input_layout": "Transpose the image into the model's layout, NCHW or NHWC. A reshape scrambles it.",
    "input_size resize_": "Resize as the reference does: the same size, filter, and stretch, crop or letterbox.",
    "pad_": "Pad as the reference does: with the same colour, on the same sides, and to the same size.",
    "exif_rotation image_rotation": "Turn the image as the reference does before resizing it.",
    "row_stride": "Copy the frame row by row, with the stride that its buffer states.",
    "uv_swap yuv_": "Convert from YUV with the plane order, range and matrix that the frame states.",
    "colour_transform": "Take out what changes the colours between the image's decoder and the model.",
    "shared_output_scale": "Leave the tensor that joins those outputs in float, or give each part its own output.",
    "calibration_range": "Quantise again, on images like these and with the preprocessing that ships.",
    "int8_saturation": "Quantise with 7-bit weights, or ship only to processors with VNNI.",
    "fp16_overflow": "Keep those nodes in fp32. `samesight repair` finds the fewest that will do.",
    "training_mode": "Load the weights afresh, call the model's eval(), and export it again.",
    "operator_attribute": "Export again so that the operator has the reference's attribute, or set it in the file.",
    "runtime unstable_runtime": "Use another runtime or version of it, and send its makers this case.",
    "box_shift": "Take the offset out of the boxes. A letterbox's padding is subtracted before they are scaled.",
    "box_scale mask_scale keypoint_scale": "Map the results back to the pixels of the original image.",
    "box_format nms_box_format": "Convert the boxes to the format that the next step takes: xyxy, xywh or cxcywh.",
    "box_axes keypoint_axes": "Exchange x and y where the outputs are read.",
    "box_flip mask_flip": "Take the flip out of the output code.",
    "box_": "Size, round and clip the boxes as the reference does, or accept it with --accept.",
    "angle_": "Convert the angles to the reference's unit, direction and zero.",
    "class_missing": "Read every class's score, and take out any filter on classes.",
    "class_": "Map the class ids to the reference's, or use the labels file that belongs to this model.",
    "objectness_missing": "Multiply each class's score by the objectness.",
    "score_transform": "Turn the outputs into scores as the reference does, with one sigmoid or softmax at most.",
    "score_threshold top_k nms_": "Give both sides the same score threshold, NMS settings and limit on detections.",
    "duplicates empty_boxes": "Drop the repeated or empty rows. Read only as many as the model's count says.",
    "mask_": "Place and crop the masks as the reference does.",
    "keypoint_": "Read the keypoints in the reference's order and convention.",
    "output_quantisation": "Dequantise the output with the scale and zero point that the model's file states.",
    "output_layout": "Transpose the output before reading its rows. A reshape scrambles it.",
    "output_truncated": "Copy the whole output: count its bytes, not its values.",
    "output_overwritten": "Return a copy, and not the buffer or list that the next call fills.",
    "dictionary_ ctc_ spaces_lost": "Decode with the model's own dictionary, its blank and its space.",
    "output_channels": "Read the output's channels in the reference's order.",
    "output_scale inverse_depth map_inverted": "Convert the output to the reference's unit, range and direction.",
    "letter_case": "Take out the change of case after decoding.",
    "text_truncated": "Give long lines a wider input, and decode all of its steps.",
    "dimension embedding_offset": "Pool, order and normalise the vector as the reference does.",
    "wrong_image": "Wait for each result, and copy it out of its buffer before the next image runs.",
    "batch_slots": "Export the model with a batch that is free or of this size, or run one image at a time.",
}
_BEFORE, _AFTER = "In the program, on the decoded image", "In the output code, as its last step"


def remedy(cause: Cause) -> str:
    """Empty where the cause's own words are all that is known."""
    return next((text for ids, text in _REMEDIES.items() if cause.id.startswith(tuple(ids.split()))), "")


def code(cause: Cause, is_alone: bool) -> tuple[str, str]:
    """Where a line of Python goes, and the line. Empty unless it is right whatever the code around it.

    is_alone: whether it is the whole fault. The numbers of one among others depend on the order of undoing them.
    """
    details = cause.details
    if cause.imitates and cause.id == "channel_order" and details.get("channels") in ("rgb", "bgr"):
        return _BEFORE, "image = image[..., ::-1].copy()"
    if cause.imitates and cause.id == "exif_rotation":
        return _BEFORE, "image = PIL.ImageOps.exif_transpose(image)"
    if is_alone and cause.id == "box_shift" and "shift" in details:
        x, y = (round(value, 2) + 0 for value in details["shift"])
        return _AFTER, f"x, y = x - {x:g}, y - {y:g}  # Of each corner, or the centre.".replace("- -", "+ ")
    if is_alone and cause.id == "angle_direction":
        return _AFTER, "angles = -angles"
    return "", ""
