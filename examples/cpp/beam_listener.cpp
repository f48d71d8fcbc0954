// Subscribing to beams from C++. Copy this folder into your workspace's src, and build it with colcon.
#include <rclcpp/rclcpp.hpp>
#include <som_ros/msg/beam_prediction.hpp>

using som_ros::msg::BeamPrediction;

int main(int argc, char ** argv)
{
  rclcpp::init(argc, argv);
  auto node = std::make_shared<rclcpp::Node>("beam_listener");
  auto steer = [&node](const BeamPrediction & beam) {
    if (beam.status == BeamPrediction::INVALID) {
      RCLCPP_INFO(node->get_logger(), "%s: sweep, as %s", beam.vehicle_id.c_str(), beam.reason.c_str());
    } else {
      RCLCPP_INFO(node->get_logger(), "%s: beam %d, %+.3f rad", beam.vehicle_id.c_str(), beam.beams[0], beam.angle);
    }
  };
  auto subscription = node->create_subscription<BeamPrediction>("beam/prediction", 100, steer);
  rclcpp::spin(node);
  rclcpp::shutdown();
}
