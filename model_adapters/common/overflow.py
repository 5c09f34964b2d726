"""The error for non-finite logits, which every local runtime reports as a failed request."""


class NonFiniteLogitsError(ValueError):
    """The argmax of NaN logits is token 0, so without this error "!!!!" would be graded as a reply."""

    def __init__(self, dtype: object) -> None:
        name = str(dtype).removeprefix("torch.")
        cause = (
            "Its activations probably overflow: use --model-arg dtype=bfloat16 or dtype=float32."
            if name == "float16"
            else "Check its weights for NaN and infinite values."
        )
        super().__init__(f"The model's logits are not a number, or are infinite, with dtype={name}. {cause}")
