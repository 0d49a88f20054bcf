"""The settings of SAELens, from version 0.5 on, that leave a trained dictionary's arithmetic as it is."""

_DATA = """
    cached_activations_path context_size dataset_path dataset_trust_remote_code exclude_special_tokens
    is_dataset_tokenized n_batches_in_buffer prepend_bos seqpos_slice store_batch_size
    store_batch_size_prompts streaming tokens_per_buffer use_cached_activations
"""
_START = """
    b_dec_init_method decoder_heuristic_init decoder_heuristic_init_norm decoder_init_norm
    decoder_orthogonal_init expansion_factor from_pretrained_path init_encoder_as_decoder_transpose
    jumprelu_init_threshold resume seed
"""
_LOSS = """
    aux_loss_coefficient dead_feature_threshold dead_feature_window feature_sampling_window
    jumprelu_bandwidth jumprelu_sparsity_loss_mode jumprelu_ste_to_input jumprelu_tanh_scale l0_coefficient
    l0_warm_up_steps l1_coefficient l1_warm_up_steps lp_norm matryoshka_widths mse_loss_normalization
    noise_scale normalize_sae_decoder pre_act_loss_coefficient scale_sparsity_penalty_by_decoder_norm
    target_l0 topk_threshold_lr use_ghost_grads use_matryoshka_aux_loss
"""
_OPTIMISER = """
    adam_beta1 adam_beta2 finetuning_method finetuning_tokens lr lr_decay_steps lr_end lr_scheduler_name
    lr_warm_up_steps n_restart_cycles total_training_tokens train_batch_size train_batch_size_tokens
    training_tokens
"""
_HARDWARE = """
    act_store_device autocast autocast_lm compile_llm compile_sae device dtype llm_compilation_mode
    sae_compilation_mode use_sparse_activations
"""
_RECORDS = """
    checkpoint_path eval_batch_size_prompts eval_every_n_wandb_logs hook_eval hook_point_eval
    log_activations_store_to_wandb log_optimizer_state_to_wandb log_to_wandb n_checkpoints n_eval_batches
    neuronpedia_id run_name sae_lens_version verbose wandb_entity wandb_id wandb_log_frequency wandb_project
"""
TRAINING = frozenset(f"{_DATA}{_START}{_LOSS}{_OPTIMISER}{_HARDWARE}{_RECORDS}".split())

_LOADING = """
    attn_implementation cache_dir center_unembed default_padding_side default_prepend_bos device device_map
    dtype fold_value_biases local_files_only low_cpu_mem_usage move_to_device n_devices
    refactor_factored_attn_matrices token torch_dtype trust_remote_code use_safetensors
"""
MODEL_LOADING = frozenset(_LOADING.split())
"""Arguments for loading the model that change neither the input nor the output of a feed-forward layer."""
