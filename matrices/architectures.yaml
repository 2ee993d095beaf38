description: Each model architecture, as a miniature with random weights that needs no download

axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
  cudagraph_mode: [NONE, FULL_DECODE_ONLY]
  compilation_mode: NONE
  dtype: [auto, float32]
  model:
    # vLLM 0.11 has these too.
    LlamaForCausalLM: {model: "miniature:LlamaForCausalLM"}
    MistralForCausalLM: {model: "miniature:MistralForCausalLM"}
    Qwen2ForCausalLM: {model: "miniature:Qwen2ForCausalLM"}
    Qwen3ForCausalLM: {model: "miniature:Qwen3ForCausalLM"}
    Phi3ForCausalLM: {model: "miniature:Phi3ForCausalLM"}
    Gemma3ForCausalLM: {model: "miniature:Gemma3ForCausalLM"}
    MixtralForCausalLM: {model: "miniature:MixtralForCausalLM"}
    Qwen3MoeForCausalLM: {model: "miniature:Qwen3MoeForCausalLM"}
    GPT2LMHeadModel: {model: "miniature:GPT2LMHeadModel"}
    # The others were made for the configurations that vLLM 0.32 and Transformers 5.19 read.
    AfmoeForCausalLM: {model: "miniature:AfmoeForCausalLM", requires: &recent {packages: {vllm: ">=0.32", transformers: ">=5.19"}}}
    ApertusForCausalLM: {model: "miniature:ApertusForCausalLM", requires: *recent}
    ArceeForCausalLM: {model: "miniature:ArceeForCausalLM", requires: *recent}
    AXK1ForCausalLM: {model: "miniature:AXK1ForCausalLM", requires: *recent}
    BloomForCausalLM: {model: "miniature:BloomForCausalLM", requires: *recent}
    Cohere2ForCausalLM: {model: "miniature:Cohere2ForCausalLM", requires: *recent}
    Cohere2MoeForCausalLM: {model: "miniature:Cohere2MoeForCausalLM", requires: *recent}
    CohereForCausalLM: {model: "miniature:CohereForCausalLM", requires: *recent}
    CwmForCausalLM: {model: "miniature:CwmForCausalLM", requires: *recent}
    DbrxForCausalLM: {model: "miniature:DbrxForCausalLM", requires: *recent}
    DeepseekV2ForCausalLM: {model: "miniature:DeepseekV2ForCausalLM", requires: *recent}
    DeepseekV32ForCausalLM: {model: "miniature:DeepseekV32ForCausalLM", requires: *recent}
    DeepseekV3ForCausalLM: {model: "miniature:DeepseekV3ForCausalLM", requires: *recent}
    Ernie4_5_MoeForCausalLM: {model: "miniature:Ernie4_5_MoeForCausalLM", requires: *recent}
    Ernie4_5ForCausalLM: {model: "miniature:Ernie4_5ForCausalLM", requires: *recent}
    Exaone4ForCausalLM: {model: "miniature:Exaone4ForCausalLM", requires: *recent}
    ExaoneMoeForCausalLM: {model: "miniature:ExaoneMoeForCausalLM", requires: *recent}
    FalconForCausalLM: {model: "miniature:FalconForCausalLM", requires: *recent}
    FalconH1ForCausalLM: {model: "miniature:FalconH1ForCausalLM", requires: *recent}
    FalconMambaForCausalLM: {model: "miniature:FalconMambaForCausalLM", requires: *recent}
    FlexOlmoForCausalLM: {model: "miniature:FlexOlmoForCausalLM", requires: *recent}
    Gemma2ForCausalLM: {model: "miniature:Gemma2ForCausalLM", requires: *recent}
    Gemma3nForCausalLM: {model: "miniature:Gemma3nForCausalLM", requires: *recent}
    Gemma4ForCausalLM: {model: "miniature:Gemma4ForCausalLM", requires: *recent}
    GemmaForCausalLM: {model: "miniature:GemmaForCausalLM", requires: *recent}
    Glm4ForCausalLM: {model: "miniature:Glm4ForCausalLM", requires: *recent}
    Glm4MoeForCausalLM: {model: "miniature:Glm4MoeForCausalLM", requires: *recent}
    Glm4MoeLiteForCausalLM: {model: "miniature:Glm4MoeLiteForCausalLM", requires: *recent}
    GlmForCausalLM: {model: "miniature:GlmForCausalLM", requires: *recent}
    GlmMoeDsaForCausalLM: {model: "miniature:GlmMoeDsaForCausalLM", requires: *recent}
    GPTBigCodeForCausalLM: {model: "miniature:GPTBigCodeForCausalLM", requires: *recent}
    GPTJForCausalLM: {model: "miniature:GPTJForCausalLM", requires: *recent}
    GPTNeoXForCausalLM: {model: "miniature:GPTNeoXForCausalLM", requires: *recent}
    GptOssForCausalLM: {model: "miniature:GptOssForCausalLM", requires: *recent}
    GraniteForCausalLM: {model: "miniature:GraniteForCausalLM", requires: *recent}
    GraniteMoeForCausalLM: {model: "miniature:GraniteMoeForCausalLM", requires: *recent}
    GraniteMoeHybridForCausalLM: {model: "miniature:GraniteMoeHybridForCausalLM", requires: *recent}
    GraniteMoeSharedForCausalLM: {model: "miniature:GraniteMoeSharedForCausalLM", requires: *recent}
    GraniteMoeSWAForCausalLM: {model: "miniature:GraniteMoeSWAForCausalLM", requires: *recent}
    GraniteSWAForCausalLM: {model: "miniature:GraniteSWAForCausalLM", requires: *recent}
    HunYuanDenseV1ForCausalLM: {model: "miniature:HunYuanDenseV1ForCausalLM", requires: *recent}
    HunYuanMoEV1ForCausalLM: {model: "miniature:HunYuanMoEV1ForCausalLM", requires: *recent}
    HyperCLOVAXForCausalLM: {model: "miniature:HyperCLOVAXForCausalLM", requires: *recent}
    HYV3ForCausalLM: {model: "miniature:HYV3ForCausalLM", requires: *recent}
    HYV4ForCausalLM: {model: "miniature:HYV4ForCausalLM", requires: *recent}
    Jais2ForCausalLM: {model: "miniature:Jais2ForCausalLM", requires: *recent}
    JambaForCausalLM: {model: "miniature:JambaForCausalLM", requires: *recent}
    KimiLinearForCausalLM: {model: "miniature:KimiLinearForCausalLM", requires: *recent}
    LagunaForCausalLM: {model: "miniature:LagunaForCausalLM", requires: *recent}
    Lfm2ForCausalLM: {model: "miniature:Lfm2ForCausalLM", requires: *recent}
    Lfm2MoeForCausalLM: {model: "miniature:Lfm2MoeForCausalLM", requires: *recent}
    Llama4ForCausalLM: {model: "miniature:Llama4ForCausalLM", requires: *recent}
    Mamba2ForCausalLM: {model: "miniature:Mamba2ForCausalLM", requires: *recent}
    MambaForCausalLM: {model: "miniature:MambaForCausalLM", requires: *recent}
    MellumForCausalLM: {model: "miniature:MellumForCausalLM", requires: *recent}
    MiMoV2FlashForCausalLM: {model: "miniature:MiMoV2FlashForCausalLM", requires: *recent}
    MiniCPM3ForCausalLM: {model: "miniature:MiniCPM3ForCausalLM", requires: *recent}
    MiniMaxM2ForCausalLM: {model: "miniature:MiniMaxM2ForCausalLM", requires: *recent}
    Ministral3ForCausalLM: {model: "miniature:Ministral3ForCausalLM", requires: *recent}
    NemotronForCausalLM: {model: "miniature:NemotronForCausalLM", requires: *recent}
    NemotronHForCausalLM: {model: "miniature:NemotronHForCausalLM", requires: *recent}
    Olmo2ForCausalLM: {model: "miniature:Olmo2ForCausalLM", requires: *recent}
    Olmo3ForCausalLM: {model: "miniature:Olmo3ForCausalLM", requires: *recent}
    OlmoeForCausalLM: {model: "miniature:OlmoeForCausalLM", requires: *recent}
    OlmoForCausalLM: {model: "miniature:OlmoForCausalLM", requires: *recent}
    OlmoHybridForCausalLM: {model: "miniature:OlmoHybridForCausalLM", requires: *recent}
    OPTForCausalLM: {model: "miniature:OPTForCausalLM", requires: *recent}
    PhiForCausalLM: {model: "miniature:PhiForCausalLM", requires: *recent}
    Qwen2MoeForCausalLM: {model: "miniature:Qwen2MoeForCausalLM", requires: *recent}
    Qwen3_5ForCausalLM: {model: "miniature:Qwen3_5ForCausalLM", requires: *recent}
    Qwen3_5MoeForCausalLM: {model: "miniature:Qwen3_5MoeForCausalLM", requires: *recent}
    Qwen3NextForCausalLM: {model: "miniature:Qwen3NextForCausalLM", requires: *recent}
    SeedOssForCausalLM: {model: "miniature:SeedOssForCausalLM", requires: *recent}
    SmolLM3ForCausalLM: {model: "miniature:SmolLM3ForCausalLM", requires: *recent}
    StableLmForCausalLM: {model: "miniature:StableLmForCausalLM", requires: *recent}
    Starcoder2ForCausalLM: {model: "miniature:Starcoder2ForCausalLM", requires: *recent}
    VaultGemmaForCausalLM: {model: "miniature:VaultGemmaForCausalLM", requires: *recent}
    Zamba2ForCausalLM: {model: "miniature:Zamba2ForCausalLM", requires: *recent}
    # Quantised checkpoints.
    LlamaForCausalLM+w8a8: {model: "miniature:LlamaForCausalLM+w8a8", requires: *recent}
    LlamaForCausalLM+fp8: {model: "miniature:LlamaForCausalLM+fp8", requires: *recent}
    LlamaForCausalLM+w4a16: {model: "miniature:LlamaForCausalLM+w4a16", requires: *recent}
    Qwen3MoeForCausalLM+w8a8: {model: "miniature:Qwen3MoeForCausalLM+w8a8", requires: *recent}
    Qwen3MoeForCausalLM+fp8: {model: "miniature:Qwen3MoeForCausalLM+fp8", requires: *recent}
    Qwen3MoeForCausalLM+w4a16: {model: "miniature:Qwen3MoeForCausalLM+w4a16", requires: *recent}
    # Other tasks than text.
    BertModel: {model: "miniature:BertModel", requires: *recent, workload: {run: pooling}}
    BertForSequenceClassification: {model: "miniature:BertForSequenceClassification", requires: *recent, workload: {run: pooling}}
    ModernBertModel: {model: "miniature:ModernBertModel", requires: *recent, workload: {run: pooling}}
    Qwen2Model: {model: "miniature:Qwen2Model", requires: *recent, workload: {run: pooling}}
    RobertaModel: {model: "miniature:RobertaModel", requires: *recent, workload: {run: pooling}}
    XLMRobertaModel: {model: "miniature:XLMRobertaModel", requires: *recent, workload: {run: pooling}}
    LlavaForConditionalGeneration:
      {model: "miniature:LlavaForConditionalGeneration", requires: *recent, workload: {run: [text, image]}}
    Qwen2_5_VLForConditionalGeneration:
      {model: "miniature:Qwen2_5_VLForConditionalGeneration", requires: *recent, workload: {run: [text, image]}}
    Qwen3VLForConditionalGeneration:
      {model: "miniature:Qwen3VLForConditionalGeneration", requires: *recent, workload: {run: [text, image]}}
    WhisperForConditionalGeneration:
      {model: "miniature:WhisperForConditionalGeneration", requires: *recent, workload: {run: audio}}

workload: {run: text}

# Asking for logprobs would make each engine compile a function of the sampler, which takes half a minute on the host.
devices:
  cpu:
    env: {TORCHDYNAMO_DISABLE: 1}

exclude:
  # Neither has graphs.
  - {device: [cpu, vacc], cudagraph_mode: FULL_DECODE_ONLY}
  # Most attention kernels of accelerators have no float32, and no quantised kernel has.
  - {device: [cuda, rocm, xpu, npu, mlu, vacc, custom], dtype: float32}
  - dtype: float32
    model: [LlamaForCausalLM+w8a8, LlamaForCausalLM+fp8, LlamaForCausalLM+w4a16]
  - dtype: float32
    model: [Qwen3MoeForCausalLM+w8a8, Qwen3MoeForCausalLM+fp8, Qwen3MoeForCausalLM+w4a16]
  # A pooling model never decodes.
  - cudagraph_mode: FULL_DECODE_ONLY
    model: [BertModel, BertForSequenceClassification, ModernBertModel, Qwen2Model, RobertaModel, XLMRobertaModel]

# docs/reference/miniatures.md has the evidence for each of these. It also lists three crashes that come on only some
# processors, and so have no rule.
expect:
  - when: {device: cpu, model: [AXK1ForCausalLM, Glm4MoeLiteForCausalLM, Lfm2ForCausalLM, Lfm2MoeForCausalLM]}
    versions: {vllm: "0.32"}
    status: wrong_output
    error: {match: first call}
    reason: The CPU's rotary embedding kernel is wrong for queries that have an axis for the heads
  - when: {device: cpu, model: Ernie4_5_MoeForCausalLM}
    versions: {vllm: "0.32"}
    status: wrong_output
    reason: The CPU's softmax router ignores the experts' correction bias
  - when: {device: cpu, model: [LagunaForCausalLM, MiniMaxM2ForCausalLM]}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: _compute_routing}
    reason: The CPU's router has sigmoid scores only for groups of experts
  - when: {device: cpu, model: DbrxForCausalLM}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: w13_weight}
    reason: vLLM looks for the experts' weights under a name that its layer no longer has
  - when: {device: cpu, model: [FalconMambaForCausalLM, JambaForCausalLM, MambaForCausalLM]}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: selective_scan_fwd|Dimension out of range}
    reason: The CPU has no kernel for the scan of Mamba 1
  - when: {device: cpu, model: Zamba2ForCausalLM}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: out of bounds}
    reason: vLLM indexes the final states by chunk, and the CPU's kernel gives one for each request
  - when: {device: cpu, model: [Qwen3NextForCausalLM, Qwen3_5ForCausalLM, Qwen3_5MoeForCausalLM], dtype: float32}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: requires BF16}
    reason: The CPU's linear attention has only bfloat16
  - when: {device: cpu, model: [MiMoV2FlashForCausalLM, OlmoHybridForCausalLM]}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: triton}
    reason: It needs Triton, which the CPU build lacks
  - when: {device: cpu, model: [DeepseekV32ForCausalLM, GlmMoeDsaForCausalLM]}
    versions: {vllm: "0.32"}
    status: rejected
    error: {match: Sparse Attention}
    reason: The CPU has no sparse attention
  - when: {device: cpu, model: HYV4ForCausalLM}
    versions: {vllm: "0.32"}
    status: crashed
    error: {match: sparse attention}
    reason: The CPU has no sparse attention
  - when: {device: cpu, model: KimiLinearForCausalLM}
    versions: {vllm: "0.32"}
    status: rejected
    error: {match: mamba-block-size}
    reason: The CPU turns prefix caching off for latent attention, after vLLM has set a size that needs it
  - when: {device: cpu, model: NemotronHForCausalLM}
    versions: {vllm: "0.32"}
    status: rejected
    error: {match: is_act_and_mul}
    reason: The CPU has no experts without a gate
  - when: {device: cpu, model: [Qwen3MoeForCausalLM+w8a8, Qwen3MoeForCausalLM+fp8, Qwen3MoeForCausalLM+w4a16]}
    versions: {vllm: "0.32"}
    status: rejected
    error: {match: MoE backend}
    reason: vLLM has kernels for quantised experts only on some processors
  - when: {device: cpu, model: [Gemma3ForCausalLM, MistralForCausalLM]}
    versions: {vllm: "<0.11.1"}
    status: rejected
    error: {match: sliding window|VLLM_USE_V1}
    reason: The CPU platform of vLLM 0.11.0 has no sliding window in the V1 engine
