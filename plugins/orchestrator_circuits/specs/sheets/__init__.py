"""Spec sheets: tables of targets, as spreadsheets and people save them."""
