# make demo: the shipped model on a simulated dive.  make demo-video: a new model from a plain video.
# make test: lint, types and every test.
VERSION := $(file < .python-version)
IS_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null
PYTHON ?= $(shell for python in python$(VERSION) python3 "$$(uv python find $(VERSION) 2>/dev/null)"; \
	do "$$python" $(IS_VERSION) && echo "$$python" && break; done)
BIN := .venv/bin
LOCK := requirements/lock.txt
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraints $(LOCK)
RUNTIME = $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
COLCON := $(BIN)/python -m colcon --log-base build/log
WORKSPACE := --paths . --build-base build/colcon --install-base build/install
TEST := $(COLCON) test $(WORKSPACE) --return-code-on-test-failure --event-handlers console_direct+ --pytest-args
# colcon counts a run of no tests as a success.
SOME_PASSED := @grep -Eq '[1-9][0-9]* passed' build/log/latest_test/ros2_posenet/stdout.log \
	|| { echo 'No test ran.'; exit 1; }

# With ROS sourced the environment builds on it. Without, it gets community wheels of its libraries.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
else
ROS_WHEELS := -r requirements/ros-wheels.txt
endif

.PHONY: setup demo demo-video test lint style types lock demo-model

setup: .venv/installed

# An empty environment with uv, which installs the rest. It replaces one of another Python.
.venv/python-$(VERSION):
	@case '$(ROS_DISTRO)' in humble|iron|jazzy|kilted) \
		echo 'ROS 2 $(ROS_DISTRO) is built for an older Python than $(VERSION). Source Lyrical, or use a shell without ROS.' >&2; exit 1;; esac
	@"$(PYTHON)" $(IS_VERSION) || { \
		echo 'Python $(VERSION) is needed. Install python$(VERSION), or install uv and run: uv python install $(VERSION)' >&2; exit 1; }
	"$(PYTHON)" -m venv --clear $(VENV_OPTIONS) .venv
	$(BIN)/python -m pip install --quiet --constraint $(LOCK) uv
	touch .venv/COLCON_IGNORE $@

.venv/demo-installed: .venv/python-$(VERSION) setup.py $(wildcard requirements/*.txt)
	$(INSTALL) -e '.[cpu]' $(ROS_WHEELS)
	touch $@

.venv/installed: .venv/python-$(VERSION) setup.py $(wildcard requirements/*.txt)
	@# The two builds of ONNX Runtime share their files, so only one may be there.
	$(BIN)/uv pip uninstall --quiet --python $(BIN)/python onnxruntime onnxruntime-gpu
	$(INSTALL) -e '.[$(RUNTIME),train,test,lint]' -r requirements/colcon.txt $(ROS_WHEELS)
	touch $@

demo: $(or $(wildcard .venv/installed),.venv/demo-installed)
	$(BIN)/posenet_demo --live -o out/demo

# No motion capture and no calibration: learn from one MP4, and find the valve in another.
demo-video: OUT := out/demo-video
demo-video: setup
	$(BIN)/simulate_dive -o $(OUT)/first --video --overlay --seconds 40 --seed 10 --overwrite
	$(BIN)/label_bags $(OUT)/first/dive.mp4 --rig $(OUT)/first/rig.yaml -o $(OUT)/set.h5 --overwrite
	$(BIN)/train_posenet $(OUT)/set.h5 -o $(OUT)/model --minutes 1 --overwrite
	$(BIN)/simulate_dive -o $(OUT)/second --video --overlay --seconds 15 --seed 8 --overwrite
	$(BIN)/estimate_bag $(OUT)/second/dive.mp4 --model $(OUT)/model -o $(OUT)/poses
	$(BIN)/compare_trajectories $(OUT)/second/truth.tum $(OUT)/poses/fused.tum --invert -o $(OUT)/scores

lint: style types

style: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache

types: setup
	@# mypy finds a package by its folder's name, and training/ is installed under another.
	@mkdir -p build/mypy && ln -sfn ../../training build/mypy/ros2_posenet_training
	MYPYPATH=build/mypy $(BIN)/mypy -p ros2_posenet -p ros2_posenet_training -p benchmarks
	$(BIN)/mypy launch/pose_estimator.launch.py --no-namespace-packages --cache-dir build/mypy/launch-cache

test: style
	rm -rf build/colcon build/install
	$(COLCON) build $(WORKSPACE)
	@# mypy runs beside the tests, some of which only wait.
	$(MAKE) --no-print-directory types & \
		OMP_NUM_THREADS=1 $(TEST) -n 2 --dist loadfile; tested=$$?; wait $$! && exit $$tested
	$(SOME_PASSED)

# Moves every library to its latest release.
lock: | .venv/python-$(VERSION)
	echo uv | $(BIN)/uv pip compile --quiet --upgrade --no-annotate --python $(BIN)/python --all-extras \
		setup.py requirements/colcon.txt requirements/ros-wheels.txt - \
		--custom-compile-command 'make lock' --output-file $(LOCK)

# Rebuilds the model that ships with the package, in about ten minutes on two cores.
demo-model: setup
	$(BIN)/simulate_dive -o out/demo-model/clear --seconds 400 --seed 40 --overwrite
	$(BIN)/simulate_dive -o out/demo-model/silt --seconds 120 --seed 50 --overwrite \
		--water.murk 3 --water.daylight 0.4 --water.silt-per-minute 10
	for dive in out/demo-model/clear out/demo-model/silt; do \
		$(BIN)/label_bags $$dive/bag --rig $$dive/rig.yaml -o $$dive/set.h5 --overwrite || exit 1; done
	$(BIN)/train_posenet out/demo-model/clear/set.h5 -o ros2_posenet/demo_model --minutes 4 --overwrite
	$(BIN)/train_fusion out/demo-model/*/set.h5 --model ros2_posenet/demo_model
	cd ros2_posenet/demo_model && rm -r weights.safetensors curves fusion_curves
