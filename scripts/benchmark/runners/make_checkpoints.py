"""Write LoRA checkpoints for the language model, with small random updates that leave the replies' lengths typical."""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForImageTextToText, AutoProcessor

checkpoint, checkpoint_count = sys.argv[1:]
config = LoraConfig(r=16, lora_alpha=32, target_modules=r".*(text|language)_model\..*_proj")
model = get_peft_model(AutoModelForImageTextToText.from_pretrained(checkpoint, dtype="float32"), config)
torch.manual_seed(0)
for step in range(int(checkpoint_count), 0, -1):
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.002)
    model.save_pretrained(f"trainer/checkpoint-{step}")
model.merge_and_unload().save_pretrained("merged")  # checkpoint-1
AutoProcessor.from_pretrained(checkpoint).save_pretrained("merged")
