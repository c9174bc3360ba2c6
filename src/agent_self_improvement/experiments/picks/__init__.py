"""Blind picks, which prove a change without labelled cases."""
