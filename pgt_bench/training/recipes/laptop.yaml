# For SmolVLM-256M on a CPU. Each stage starts again at the first image, so most encodings are used several times.
tasks: {varied_lessons: 5, collage_lessons: 4}
examples: 756
tuning: {language: lora, lora_rank: 16, lora_alpha: 32}
batch: 4
learning_rate: 3.0e-4
rehearsal_weight: 0.4
stages:
  # Seeing which side an object is on.
  - {examples: 120, batch: 2, learning_rate: 7.0e-4, warmup: 0.1, decay_to: 1,
     parameters: {contrasts: 7, terse_share: 1, sorted_share: 1, topics: {side: 8, support: 2, count: 1},
                  forms: {open: 14, statement: 1, told: 1}}}
  # "Yes" and "A" first mean "left". With shuffled options, neither the image nor the option alone predicts the answer,
  # so a model that cannot combine them yet gets no gradient.
  - {examples: 120, batch: 2, learning_rate: 7.0e-4, warmup: 0, decay_to: 1,
     parameters: {contrasts: 6, terse_share: 1, sorted_share: 1, topics: {side: 5, support: 3, count: 1},
                  forms: {open: 3, statement: 4, letter: 2, caption: 1, told: 1}}}
  - {examples: 576, batch: 2, learning_rate: 6.0e-4, warmup: 0, decay_to: 1,
     parameters: {contrasts: 5, terse_share: 0.85, sorted_share: 0.3}}
  - {learning_rate: 6.0e-4, warmup: 0, decay_to: 0.8,
     parameters: {contrasts: 4, terse_share: 0.7, sorted_share: 0}}
  # Everyday wordings, and the model's own earlier descriptions.
  - {batch: 6, rehearse: 2, learning_rate: 4.8e-4, warmup: 0, decay_to: 0.6,
     parameters: {contrasts: 3, terse_share: 0.1, sorted_share: 0}}
  - {examples: 216, rehearse: 2, learning_rate: 2.9e-4, warmup: 0,
     parameters: {contrasts: 3, terse_share: 0, sorted_share: 0}}
