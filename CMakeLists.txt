cmake_minimum_required(VERSION 3.16)
project(som_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages}
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# CMake refuses to export a folder inside the sources, and NumPy's is one if it is in .venv.
if(TARGET ${PROJECT_NAME}__rosidl_generator_py)
  get_target_property(folders ${PROJECT_NAME}__rosidl_generator_py INTERFACE_INCLUDE_DIRECTORIES)
  if(folders)
    list(TRANSFORM folders REPLACE "^(/.*numpy.*)$" "$<BUILD_INTERFACE:\\1>")
    set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${folders})
  endif()
endif()

# The generator owns the Python package of this name, so ament_python_install_package would clash.
ament_get_python_install_dir(python_dir)
# It has installed an empty __init__.py by now, which CMake keeps if ours is of the same second.
install(CODE "set(ENV{CMAKE_INSTALL_ALWAYS} 1)")
set(no_bytecode PATTERN __pycache__ EXCLUDE PATTERN *.pyc EXCLUDE)
install(DIRECTORY som_ros/ DESTINATION ${python_dir}/${PROJECT_NAME} ${no_bytecode})
install(DIRECTORY msg config examples DESTINATION ${python_dir}/${PROJECT_NAME}/data ${no_bytecode})
install(FILES setup.cfg DESTINATION ${python_dir}/${PROJECT_NAME}/data)
install(DIRECTORY launch config examples DESTINATION share/${PROJECT_NAME} ${no_bytecode})

foreach(node camera_frontend depth_frontend scan_frontend csi_frontend
    lidar_frontend beam_predictor channel_model player plan)
  install(PROGRAMS scripts/node DESTINATION lib/${PROJECT_NAME} RENAME ${node})
endforeach()
install(PROGRAMS scripts/som DESTINATION bin)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  # One test for each folder, so that `--ctest-args -R radio` chooses among them.
  file(GLOB suites RELATIVE ${PROJECT_SOURCE_DIR}/test test/*/test_*.py test/test_*.py)
  list(TRANSFORM suites REPLACE "/.*" "")
  list(REMOVE_DUPLICATES suites)
  foreach(suite ${suites})
    get_filename_component(name ${suite} NAME_WE)
    ament_add_pytest_test(${name} test/${suite} TIMEOUT 1800 ENV PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
  endforeach()
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
