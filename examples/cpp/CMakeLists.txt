cmake_minimum_required(VERSION 3.16)
project(beam_listener CXX)

find_package(rclcpp REQUIRED)
find_package(som_ros REQUIRED)

add_executable(beam_listener beam_listener.cpp)
target_link_libraries(beam_listener rclcpp::rclcpp som_ros::som_ros__rosidl_typesupport_cpp)
install(TARGETS beam_listener DESTINATION bin)
