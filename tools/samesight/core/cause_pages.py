"""The page of the manual that says what each cause looks like, and how to fix it."""

_PAGES = {
    "colours": "channel_order colour_transform uv_swap yuv_matrix yuv_range",
    "normalisation": "normalisation value_range",
    "letterbox": "input_size pad_position pad_to_stride pad_value resize_filter resize_mode resize_rounding",
    "layout": "exif_rotation image_rotation input_layout output_layout output_truncated row_stride",
    "int8": "calibration_range input_quantisation int8_saturation output_quantisation shared_output_scale",
    "fp16": "fp16_overflow",
    "export": "operator_attribute runtime training_mode unstable_runtime",
    "boxes": "anchor_order angle_direction angle_offset angle_unit box_axes box_clipping box_flip "
    "box_format box_rounding box_scale box_shift box_size",
    "classes": "class_missing class_offset class_remap",
    "scores": "objectness_missing score_threshold score_transform",
    "nms": "duplicates empty_boxes nms_across_classes nms_box_format nms_order nms_threshold top_k",
    "masks": "inverse_depth map_inverted mask_crop mask_flip mask_interpolation "
    "mask_scale mask_shift output_channels output_overflow output_scale",
    "keypoints": "keypoint_axes keypoint_flip keypoint_order keypoint_scale keypoint_score",
    "text": "ctc_blank ctc_repeats dictionary_offset dictionary_order letter_case spaces_lost text_truncated",
    "embeddings": "dimension_order dimensions_truncated embedding_offset",
    "batches": "batch_slots image_subset object_size output_overwritten wrong_image",
}
PAGE_OF = {cause: f"docs/causes/{page}.md" for page, causes in _PAGES.items() for cause in causes.split()}
