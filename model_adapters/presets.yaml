# What differs between model families. `processor` holds the image settings, which are part of a run's identity.
presets:
  smolvlm: &smolvlm
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    processor: {do_image_splitting: false}
    note: one 512-pixel tile per image; --model-arg do_image_splitting=true restores the checkpoint's 13 to 17 tiles
  smolvlm-spatial: {<<: *smolvlm, adapter: smolvlm-spatial}
  smolvlm2-500m: {<<: *smolvlm, checkpoint: HuggingFaceTB/SmolVLM2-500M-Video-Instruct}
  smolvlm2-2b:
    checkpoint: HuggingFaceTB/SmolVLM2-2.2B-Instruct
    processor: {do_image_splitting: false}
    note: one tile per image; --model-arg do_image_splitting=true restores the checkpoint's tiling

  qwen-vl: &qwen
    checkpoint: Qwen/Qwen2.5-VL-3B-Instruct
    processor: {min_pixels: 3136, max_pixels: 1003520}
    note: at most 1,280 tokens per image; --model-arg max_pixels=N changes that
  qwen-vl-7b: {<<: *qwen, checkpoint: Qwen/Qwen2.5-VL-7B-Instruct}
  qwen3-vl: &qwen3
    <<: *qwen
    checkpoint: Qwen/Qwen3-VL-4B-Instruct
    processor: {min_pixels: 65536, max_pixels: 1310720}
  qwen3-vl-2b: {<<: *qwen3, checkpoint: Qwen/Qwen3-VL-2B-Instruct}
  qwen3-vl-8b: {<<: *qwen3, checkpoint: Qwen/Qwen3-VL-8B-Instruct}
  # The larger sizes think by default, and the smaller do not. With thinking off, all sizes are comparable.
  qwen3.5: &qwen35
    <<: *qwen3
    checkpoint: Qwen/Qwen3.5-4B
    enable_thinking: false
    note: at most 1,280 tokens per image and thinking off; --model-arg max_pixels=N and enable_thinking=true change that
  qwen3.5-0.8b: {<<: *qwen35, checkpoint: Qwen/Qwen3.5-0.8B}
  qwen3.5-2b: {<<: *qwen35, checkpoint: Qwen/Qwen3.5-2B}
  qwen3.5-9b: {<<: *qwen35, checkpoint: Qwen/Qwen3.5-9B}

  gemma3: &gemma3
    checkpoint: google/gemma-3-4b-it
    processor: {do_pan_and_scan: false}
    note: one 896-pixel tile of 256 tokens per image; --model-arg do_pan_and_scan=true adds up to 4 crops
  gemma3-12b: {<<: *gemma3, checkpoint: google/gemma-3-12b-it}

  llava: {checkpoint: llava-hf/llava-1.5-7b-hf}
  llava-next: {checkpoint: llava-hf/llava-v1.6-vicuna-7b-hf}

  internvl: {checkpoint: OpenGVLab/InternVL3-2B-hf}
  internvl-8b: {checkpoint: OpenGVLab/InternVL3-8B-hf}

# Architectures on which the tests show that reusing an image's encoding and key-value cache gives the replies of
# transformers' own `generate`. Any other runs through `generate`.
reuse_pictures: [idefics3, smolvlm, qwen2_vl, qwen2_5_vl, qwen3_vl, llava, llava_next, internvl]

# Other architectures on which the tests show that a sweep's models can share the vision encoder's output for a batch.
share_features: [gemma3, qwen3_5]

# Architectures whose activations exceed the range of float16, so it is never their default dtype.
overflows_float16: [gemma2, gemma3, gemma3_text, glm4]
