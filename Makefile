BIN := .venv/bin
INSTALLED := .venv/installed
# uv reads .python-version, and downloads that Python if the machine lacks it. Without uv, a private copy is installed.
PRIVATE_UV := .uv/bin/uv
# The uv inside an activated .venv cannot be used, because `uv venv --clear` deletes it.
UV ?= $(or $(filter-out %.venv/bin/uv,$(shell uv --version >/dev/null 2>&1 && command -v uv)),$(PRIVATE_UV))

.PHONY: install demo test test-fast lint gate gpu-check results

install: $(INSTALLED)

# Inside the checkout, pyenv would look for the Python of .python-version, which may not be installed.
$(PRIVATE_UV):
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml .python-version | $(filter $(PRIVATE_UV),$(UV))
	$(UV) venv --clear --seed $(if $(PYTHON),--python $(PYTHON)) .venv
	$(UV) pip install --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/pgt-bench --model smolvlm --tasks leveled --limit 6 --likelihood

# One thread for each worker, or the workers' thread pools fight over the cores.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

SLOW_TESTS := browser or model or packaging or process or published or ray or rendering or simulation
test-fast: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m 'not ($(SLOW_TESTS))'

# mypy and import-linter read a copy in the installed layout, where tasks/ is pgt_bench/tasks/.
LAYOUT := build/layout
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LAYOUT)/pgt_bench && mkdir -p $(LAYOUT)
	cp -Rp pgt_bench pyproject.toml $(LAYOUT) && cp -Rp tasks model_adapters $(LAYOUT)/pgt_bench
	cd $(LAYOUT) && ../../$(BIN)/lint-imports
	cd $(LAYOUT) && ../../$(BIN)/mypy --strict pgt_bench
	$(BIN)/pgt-bench leaderboard results --check

# A fresh directory, because replies kept from an earlier commit would hide a change in the adapter.
gate: install
	rm -rf runs/gate
	$(BIN)/pgt-bench --model smolvlm --backend hf --tasks .ci/left_or_right.yaml --limit 16 --likelihood --output runs/gate
	$(BIN)/pgt-bench check .ci/baseline.json runs/gate --junit runs/gate/junit.xml

# Random weights at the size of Qwen2.5-VL-3B: it needs a GPU of 24 GB, 8 GB in TMPDIR, and no network once installed.
gpu-check: install
	HF_HUB_OFFLINE=1 $(BIN)/python -m scripts.gpu_check

# The untrained models and the baselines: about five hours of one core.
# DATA is a directory with What'sUp A and the samples of POPE, VSR and ViewSpatial in it.
# The imports need all rows of CV-Bench and POPE, and in DATA/predictions the files credited in results/leaderboard.yaml.
DATA ?= data
LEVELED := --tasks leveled --limit 48 --likelihood
results: install
	$(call published,--model smolvlm,smolvlm)
	$(call published,--model smolvlm --blind,smolvlm-blind)
	$(call published,--model smolvlm2-500m,smolvlm2-500m)
	$(call published,--model baseline:random,baseline-random)
	$(call published,--model baseline:first,baseline-first)
	$(call published,--model baseline:yes,baseline-yes)
	$(call published,--model baseline:no,baseline-no)
	for model in smolvlm smolvlm2-500m; do \
		rm -rf results/leveled-$$model results/leveled-$$model-blind && \
		$(BIN)/pgt-bench --model $$model --tasks pope,vsr,viewspatial --data $(DATA) --output results/$$model && \
		$(BIN)/pgt-bench --model $$model $(LEVELED) --output results/leveled-$$model && \
		$(BIN)/pgt-bench --model $$model $(LEVELED) --blind --output results/leveled-$$model-blind || exit; \
	done
	rm -rf results/leveled-smolvlm2-500m-96
	$(BIN)/pgt-bench --model smolvlm2-500m --tasks leveled --limit 96 --likelihood --output results/leveled-smolvlm2-500m-96
	$(BIN)/pgt-bench import $(DATA)/predictions/*.xlsx --tasks cvbench --data $(DATA) --model gpt-4.1 \
		--output results/gpt-4.1 --overwrite
	$(BIN)/pgt-bench import $(DATA)/predictions/pope*.jsonl --tasks pope --data $(DATA) --model llava-v1.5-13b \
		--output results/llava-v1.5-13b --overwrite
	$(BIN)/pgt-bench leaderboard results

define published
rm -f results/$(2)/summary.json results/$(2)/samples.jsonl
$(BIN)/pgt-bench $(1) --tasks generated --limit 48 --output results/$(2)
$(BIN)/pgt-bench $(1) --tasks whatsup_a --data $(DATA) --output results/$(2)
endef
