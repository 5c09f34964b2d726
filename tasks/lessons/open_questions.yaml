task: open_questions
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Left or right, and counts, under everyday instructions that no built-in recipe trains on
  items: pgt_bench.tasks.lessons.open_questions.build_open_questions
  breakdown: [topic, instruction]
