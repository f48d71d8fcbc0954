<?xml version="1.0"?>
<package format="3">
  <name>som_ros</name>
  <version>0.1.0</version>
  <description>Millimetre-wave beams and channels from cameras, depth, sub-6 GHz CSI and LiDAR.</description>
  <maintainer email="maintainers@som-ros.example">som_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <license>AGPL-3.0-only</license> <!-- The bundled detector's weights alone. -->

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>

  <depend>builtin_interfaces</depend>
  <depend>geometry_msgs</depend>
  <depend>std_msgs</depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosbag2_storage_mcap</exec_depend> <!-- Humble's `ros2 bag play` needs it for our bags. -->
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rosidl_adapter</exec_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!--
    `pip install` of this folder adds the rest, and replaces those that the system has too old.
    lz4, mcap, pypcd4 and zstandard have no rosdep key. The keys of onnxruntime, plyfile and rosbags run pip
    as root, which can replace the NumPy that ROS was built against, and a Jetson's GPU runtime.
    Humble's python3-numba is too old, so numba comes from pip too.
  -->
  <exec_depend>python3-joblib</exec_depend>
  <exec_depend>python3-json5</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-natsort</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-packaging</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-pip</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-pymap3d</exec_depend>
  <exec_depend>python3-ruamel.yaml</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-typer</exec_depend>
  <exec_depend>python3-venv</exec_depend>

  <test_depend>ament_cmake_pytest</test_depend>
  <test_depend>cv_bridge</test_depend>
  <test_depend>git</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-psutil</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>sensor_msgs_py</test_depend>
  <test_depend>tf_transformations</test_depend>

  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
