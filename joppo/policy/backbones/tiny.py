"""A Qwen2.5-VL with random weights and a tokenizer of bytes. It needs no download."""

from typing import Any

import transformers
from tokenizers.pre_tokenizers import ByteLevel

from joppo.policy.attention import IMPLEMENTATION
from joppo.policy.backbones.decoder import fixed_noise
from joppo.policy.backbones.qwen import Qwen
from joppo.policy.hardware import Placement

MARKS = ["<|im_start|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
CHAT = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT = {
    "hidden_size": 192,
    "intermediate_size": 768,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 272,
    "rope_parameters": {"rope_type": "default", "rope_theta": 10_000.0, "mrope_section": [4, 6, 6]},
}
VISION = {"depth": 2, "hidden_size": 128, "intermediate_size": 256, "num_heads": 4, "fullatt_block_indexes": [1]}


def byte_processor() -> Any:
    vocabulary = [*sorted(ByteLevel.alphabet()), "<|endoftext|>", "<|im_end|>", *MARKS]
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={token: index for index, token in enumerate(vocabulary)}, merges=[], eos_token="<|im_end|>"
    )
    tokenizer.add_tokens(MARKS, special_tokens=True)
    return transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen2VLVideoProcessor(), chat_template=CHAT
    )


def qwen_config(tokenizer: Any, text: dict[str, Any], vision: dict[str, Any]) -> Any:
    marks = zip(("vision_start", "vision_end", "image", "video"), MARKS[1:], strict=True)
    ends = {"bos_token_id": None, "eos_token_id": [tokenizer.eos_token_id, tokenizer.pad_token_id]}
    return transformers.Qwen2_5_VLConfig(
        text_config=text | ends,
        vision_config=vision | {"out_hidden_size": text["hidden_size"]},
        tie_word_embeddings=False,
        **{f"{role}_token_id": tokenizer.convert_tokens_to_ids(mark) for role, mark in marks},
    )


class Tiny(Qwen):
    def __init__(self, max_pixels: int, placement: Placement) -> None:
        self.settings = {"max_pixels": max_pixels}
        processor = byte_processor()
        model = transformers.AutoModelForImageTextToText.from_config(
            qwen_config(processor.tokenizer, TEXT, VISION), dtype=placement.dtype, attn_implementation=IMPLEMENTATION
        )
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1:  # norms and biases start at 1 and 0
                scale = 1 if "embed_tokens" in name else parameter[0].numel() ** -0.5
                parameter.data.copy_(fixed_noise(name, parameter.shape) * scale)
        self.adopt(model.to(placement.device), processor, placement)
