# @package _global_
defaults: [sumo_network_dqn, resco, _self_]
