"""Compute expected values with Transformers. Runs in the converter's virtual environment.

Reads `[function name, *arguments]` as JSON from stdin, and prints the function's result as JSON.
"""

import json
import sys

import torch
import transformers


def classify_examples(checkpoint, examples):
    """Return the classification head's logits for each example, which is one or two texts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint).eval()
    encodings = (tokenizer(*texts, return_tensors="pt", truncation=True) for texts in examples)
    return [model(**encoding).logits[0].tolist() for encoding in encodings]


def score_answers(checkpoint, examples):
    """Return each answer's log-probability under a T5 model, for each `(prompt, answers)`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint).eval()

    def compute_logprob(encoder_outputs, answer):
        labels = tokenizer(answer, add_special_tokens=False, return_tensors="pt").input_ids
        mean_loss = model(encoder_outputs=encoder_outputs, labels=labels).loss.item()
        return -mean_loss * labels.numel()

    logprobs = []
    for prompt, answers in examples:
        encoder_outputs = model.encoder(**tokenizer(prompt, return_tensors="pt"))
        logprobs.append([compute_logprob(encoder_outputs, answer) for answer in answers])
    return logprobs


def write_classifier(output_directory, base_checkpoint, labels):
    """Save a tiny random-weight classifier with `base_checkpoint`'s architecture and tokenizer."""
    id2label = dict(enumerate(labels))
    config = transformers.AutoConfig.from_pretrained(base_checkpoint, id2label=id2label)
    config.update(
        {
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_attention_heads": 2,
            "num_hidden_layers": 2,
            "initializer_range": 0.2,
        }
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(base_checkpoint)
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    model.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)


def main():
    function_name, *arguments = json.load(sys.stdin)
    with torch.no_grad():
        print(json.dumps(globals()[function_name](*arguments)))


if __name__ == "__main__":
    main()
