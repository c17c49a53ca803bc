"""Asks a fine-tuned model one question: chat.py MODEL QUESTION."""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

folder, question = sys.argv[1:]
tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
messages = [{"role": "user", "content": question}]
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True, return_tensors="pt")
set_seed(0)
output = model.generate(**prompt, max_new_tokens=100, do_sample=True, top_k=20)
answer = output[0, prompt["input_ids"].shape[1] :].tolist()

print(tokenizer.decode(answer, skip_special_tokens=True))
stops = model.generation_config.eos_token_id
if answer[-1] in (stops if isinstance(stops, list) else [stops]):
    print(f"It stopped by itself, with {tokenizer.decode(answer[-1:])}, after {len(answer)} tokens.")
else:
    print(f"It was cut off after {len(answer)} tokens.")
