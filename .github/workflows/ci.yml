name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The workspace of docs/installation.md, in each distribution's own image.
  ros:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {distribution: humble, numpy: numpy<1.25}
          - {distribution: jazzy, numpy: numpy<2}
    container:
      image: ros:${{ matrix.distribution }}-ros-base
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/som_ros
      - name: Install
        run: |
          source /opt/ros/${{ matrix.distribution }}/setup.bash
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src -y
          apt-get install -y libusb-1.0-0 libegl1 libgl1 libx11-6 libudev1 libidn2-0 libgomp1 libgfortran5
          python3 -m venv --system-site-packages .venv
          source .venv/bin/activate
          pip install '${{ matrix.numpy }}' './src/som_ros[import,cluster,dev]'
          colcon build
      - name: Test
        run: |
          source .venv/bin/activate
          source install/setup.bash
          som compile
          som doctor
          som demo
          # With CI set, the tests on real data sets would fail for want of them, and not skip.
          env -u CI PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest src/som_ros/test

  # Lint, types and the simulator's and trainers' tests, on the locked versions.
  locked:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: env -u CI make test

  oldest:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: env -u CI make test-oldest
