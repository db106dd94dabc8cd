# make demo: the whole job on a simulated dive.  make test: lint, types and every test.
PYTHON ?= python3
BIN := .venv/bin
RUNTIME := $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
COLCON := $(BIN)/python -m colcon --log-base build/log
WORKSPACE := --paths . --build-base build/colcon --install-base build/install
TEST := $(COLCON) test $(WORKSPACE) --return-code-on-test-failure --event-handlers console_direct+ --pytest-args
# colcon counts a run of no tests as a success.
SOME_PASSED := @grep -Eq '[1-9][0-9]* passed' build/log/latest_test/ros2_posenet/stdout.log \
	|| { echo 'No test ran.'; exit 1; }

# With ROS sourced the environment builds on it. Without, it gets community wheels of Jazzy.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
# ROS's own modules, and the system's, are built against NumPy 1 there.
PINS := $(if $(filter humble jazzy,$(ROS_DISTRO)),'numpy<2')
else
ROS_WHEELS := -r .ci/ros-wheels.txt
endif

.PHONY: setup demo test lint demo-model

setup: .venv/installed

.venv/installed: setup.py .ci/colcon.txt .ci/ros-wheels.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/python -m pip install -e '.[$(RUNTIME),train,test,lint]' -r .ci/colcon.txt $(ROS_WHEELS) $(PINS)
	touch .venv/COLCON_IGNORE $@

demo: setup
	$(BIN)/posenet_demo --live -o out/demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy finds a package by its folder's name, and training/ is installed under another.
	@mkdir -p build/mypy && ln -sfn ../../training build/mypy/ros2_posenet_training
	MYPYPATH=build/mypy $(BIN)/mypy -p ros2_posenet -p ros2_posenet_training -p benchmarks
	$(BIN)/mypy launch/pose_estimator.launch.py --no-namespace-packages --cache-dir build/mypy/launch-cache
	$(BIN)/lint-imports --no-cache

test: lint
	rm -rf build/colcon build/install
	$(COLCON) build $(WORKSPACE)
	@# colcon lets the tests write no bytecode, and they start many commands.
	$(BIN)/python -m compileall -q ros2_posenet training build/install
	OMP_NUM_THREADS=1 $(TEST) -m 'not live' -n 2 --dist loadfile
	$(SOME_PASSED)
	$(TEST) -m live
	$(SOME_PASSED)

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
