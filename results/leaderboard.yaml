# What the run directories do not record. docs/reference/leaderboard.md describes the keys.
note: The directory "data" holds copies of the benchmarks' files, which are not distributed here.
runs:
  gpt-4.1:
    note: >-
      Replies published by the authors of VLMEvalKit (github.com/open-compass/VLMEvalKit, commit 2a1b2b5c7a8d,
      Apache-2.0), made with their prompts and graded by pgt-bench.
  llava-v1.5-13b:
    note: >-
      Replies published by the authors of LLaVA-Align (github.com/yfzhang114/LLaVA-Align, commit dfbecfa, Apache-2.0),
      graded by pgt-bench. They used another edition of POPE, so 94 of the 9,000 questions have no reply.

  robin3d*:
    role: ablation
  robin3d-small*:
    steps:
      Train the model: pgt-train --model robin3d:small --recipe robin3d-small --output runs/robin3d-small
  robin3d-small-shuffled:
    role: control
  robin3d-stage1:
    steps: &first_stage
      Train the first stage: pgt-train --model robin3d --recipe robin3d --output runs/robin3d-stage1
  robin3d:
    steps: &both_stages
      <<: *first_stage
      Generate the instructions:
        pgt-bench generate --format robin3d --tasks pf3dvg,3dfqa --limit 9600 --seed 1 --output rig
      Train the second stage:
        pgt-train --model runs/robin3d-stage1 --recipe robin3d-rows --instructions rig/annotations.json --seed 1
        --output runs/robin3d-135m
  robin3d-shuffled:
    role: control
    steps: *both_stages

  training-control*:
    role: control
    steps:
      Train the control:
        pgt-train --model smolvlm --recipe scripts/training_study/short_control.yaml --output control
        --eval-tasks open_questions --limit 8
  training-photos*:
    name: smolvlm-spatial + photos
    steps:
      Train the model:
        pgt-train --model smolvlm-spatial --recipe photos --output on-photos --eval-tasks open_questions --limit 8
        --coco-annotations data/coco/annotations/instances_train2017.json --coco-images data/coco/train2017
  training-backgrounds*:
    name: smolvlm-spatial + backgrounds
    steps:
      Train the model:
        pgt-train --model smolvlm-spatial --recipe scripts/training_study/backgrounds.yaml --output on-backgrounds
        --eval-tasks open_questions --limit 8 --backgrounds data/backgrounds
tasks:
  held_out_side: {photographs: true, summary: "Left or right on COCO val2017 photographs, in 18 held-out prompts"}
  held_out_count: {photographs: true, summary: "Counts of 1 to 4 on COCO val2017 photographs, in six held-out prompts"}
