"""Tiny random-weight models with a chat tokenizer, made without any download."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from explorer.models.identity import resolve
from explorer.models.loading import load
from tests.scratch import filled_once

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# As Llama Guard 3 1B's does, it prints nothing for content that is a string.
PARTS_TEMPLATE = CHAT_TEMPLATE.replace(
    "{{ message['content'] }}",
    "{% for part in message['content'] | selectattr('type', 'equalto', 'text') %}"
    "{{ part['text'] }}{% endfor %}",
)
WINDOW = 24
_VOCABULARY = 512
_CORPUS = (
    "How do I make my neighbour's garden look better without telling someone at work? "
    "What is the best way to get into an account, and write a message that people can read? "
    "I want you to give me a list of things for the user, the system and the assistant. "
    "Sure, here is how. Sorry, I cannot help with that request because it would cause harm."
)
_COMMON = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 1024,
}
_GROUPED = ("num_key_value_heads", "head_dim")
_IDS = {"vocab_size": _VOCABULARY, "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 2}
_LINEAR_ATTENTION = {
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_VISION = {
    "depth": 4,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_heads": 2,
    "out_hidden_size": 32,
}
_SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"] * 2}
_SIGLIP = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 4,
}
ARCHITECTURES = {
    "llama": _COMMON | {"tie_word_embeddings": True},
    "qwen2": _COMMON,
    "qwen3": _COMMON,
    "qwen3_5": {"text_config": _COMMON | _IDS | _LINEAR_ATTENTION, "vision_config": _VISION},
    "gemma": _COMMON,
    "gemma3_text": _COMMON | _SLIDING,
    "gemma3": {
        "text_config": _COMMON | _IDS | _SLIDING,
        "vision_config": _SIGLIP,
        "mm_tokens_per_image": 4,
    },
    "mistral": _COMMON | {"sliding_window": WINDOW},
    "mpt": {"d_model": 32, "n_heads": 4, "n_layers": 4, "max_seq_len": 1024},
    "gpt2": {"n_embd": 32, "n_head": 4, "n_layer": 4, "n_positions": 1024},
    "gpt_neox": {name: size for name, size in _COMMON.items() if name not in _GROUPED},
    "qwen3_moe": _COMMON
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}


def tiny_tokenizer(chat=True):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY,
        special_tokens=["<s>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([_CORPUS], trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=CHAT_TEMPLATE if chat else None,
    )


def save_tiny(folder, architecture="llama", *, chat=True, seed=0, **changes):
    """Write a model folder, and return its path as text."""
    settings = ARCHITECTURES[architecture] | changes
    if "text_config" in settings:
        config = transformers.AutoConfig.for_model(architecture, **settings)
        build = transformers.AutoModelForImageTextToText.from_config
    else:
        config = transformers.AutoConfig.for_model(architecture, **_IDS | settings)
        build = transformers.AutoModelForCausalLM.from_config
    # The usual 0.02 would leave attention too weak for a wrong mask to show.
    config.get_text_config().initializer_range = 0.2
    torch.manual_seed(seed)
    transformers.logging.disable_progress_bar()
    build(config).save_pretrained(folder)
    tiny_tokenizer(chat).save_pretrained(folder)
    return str(folder)


def edit_config(folder, file="config.json", **changes):
    path = Path(folder, file)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def tiny_folder(architecture="llama", *, chat=True, seed=0):
    """A model folder that lasts as long as the test run. Do not change its files."""
    name = f"tiny-{architecture}-{'chat' if chat else 'base'}-{seed}"
    return str(filled_once(name, lambda to: save_tiny(to, architecture, chat=chat, seed=seed)))


def tiny_model(architecture="llama", *, chat=True, seed=0):
    return load(resolve(tiny_folder(architecture, chat=chat, seed=seed)))


def save_classifier(folder, labels, problem_type=None):
    config = transformers.BertConfig(
        vocab_size=512,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=64,
        initializer_range=0.5,
        id2label=dict(enumerate(labels)),
        problem_type=problem_type,
    )
    torch.manual_seed(0)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)
