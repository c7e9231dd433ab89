"""Recipes that turn transfers on a blockchain into deposits. docs/transfers.md explains them.

Copy this folder into your project. Nothing is imported here, so you can delete the files of the
chains that you don't accept. The converter needs ethereum.py.
"""
